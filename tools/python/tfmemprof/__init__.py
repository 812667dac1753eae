"""gpumemprof under the names that TensorFlow users know."""
