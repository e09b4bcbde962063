"""The frozen report, the gate and label policy, and the views."""
