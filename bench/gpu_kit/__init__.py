"""The GPU kit's code, which travels with it. It needs NumPy and ml_dtypes, which come with JAX."""
