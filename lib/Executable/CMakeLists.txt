meshfuse_library(Executable Flatten.cpp LINK MeshfuseLayout)
