_target_: tta.report.loggers.Logger
