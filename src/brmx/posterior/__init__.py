"""The container of a fit's draws, with their summaries and diagnostics."""
