name: budget
_target_: tta.protocols.budget.BudgetProtocol
