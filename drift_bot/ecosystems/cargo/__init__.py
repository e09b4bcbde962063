"""What is particular to Rust projects. The target's `build` compiles."""
