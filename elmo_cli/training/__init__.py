"""What pretraining and fitting share: run state, the clock, checkpoints, interrupts and progress."""
