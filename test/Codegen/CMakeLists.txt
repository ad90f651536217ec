add_subdirectory(Kernel)
add_subdirectory(CPU)
