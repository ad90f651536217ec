add_subdirectory(Kernel)
add_subdirectory(Emit)
add_subdirectory(CPU)
add_subdirectory(CUDA)
