"""What pretraining and fitting share: run state, the budget, checkpoints, interrupts and progress."""
