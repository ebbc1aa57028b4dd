"""Pure functions of a recording: the steady state, phases, lines, operators, growth and the hardware's limit."""
