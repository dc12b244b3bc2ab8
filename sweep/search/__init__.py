"""Choosing, running and stopping trials: Optuna proposes, Tune runs, ASHA prunes."""
