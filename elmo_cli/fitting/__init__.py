"""Fitting a task: its data, the loop, the budget, and the stages that a recipe is made of."""
