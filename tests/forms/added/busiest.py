"""A form: the busiest place of each time bucket."""

from dataclasses import replace

import polars as pl

from release_audit.forms.counts import Counts


class Busiest(Counts):
    def build(self, placed, history, runner):
        built = super().build(placed, history, runner)
        return replace(built, table=built.table.filter(pl.col("people") == pl.max("people").over("datetime")))

    def summary(self, policy, places):
        return "the busiest places"


FORM = Busiest()
