"""Reading an agent's work from the shape of its calls and results, whatever its tools are named."""
