"""The lark grammar of R formulas, packaged so that an installed brmx can read it."""
