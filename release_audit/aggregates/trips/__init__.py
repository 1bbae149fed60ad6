"""Tables of trips: true counts, with each row as fine as its crowd allows. docs/trips.md describes them."""
