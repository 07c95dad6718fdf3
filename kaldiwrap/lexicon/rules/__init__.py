"""Ordered, context-dependent letter-to-phone rewrite rules."""

from kaldiwrap.lexicon.rules.engine import NoRuleError, RuleSet
from kaldiwrap.lexicon.rules.syntax import read_rules

__all__ = ["NoRuleError", "RuleSet", "read_rules"]
