add_subdirectory(Kernel)
add_subdirectory(CPU)
add_subdirectory(CUDA)
