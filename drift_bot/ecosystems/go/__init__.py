"""What is particular to Go modules. The target's `build` compiles."""
