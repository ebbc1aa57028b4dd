"""The CPU back end: compile a tape to machine code, and leave to PyTorch the operators that have no native form.

1. `lowering` turns each operator into `statements`: matrix products, and assignments of an `expression`.
   `layout` chooses the order in memory of the pictures that pass between convolutions.
2. `fusion` joins assignments into loops, and drops the stores that nothing reads.
3. `memory` gives each temporary a place in one block, which is allocated once.
4. `codegen` writes the loops and the products as LLVM IR, in vectors of the CPU's width.
5. `replayer` runs the machine code, with PyTorch's operators in between.
"""
