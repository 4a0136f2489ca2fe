"""Options, progress, executors and the `file=` policy around one run of inference."""
