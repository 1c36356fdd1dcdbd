name: budget
_target_: tta.protocols.budget.run_budget
