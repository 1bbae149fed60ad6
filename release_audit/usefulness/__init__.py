"""How well a recipient can answer the same few questions from any form of release."""

from release_audit.usefulness.answers import Reading
from release_audit.usefulness.questions import QUESTIONS, Truth, Usefulness

__all__ = ["QUESTIONS", "Reading", "Truth", "Usefulness"]
