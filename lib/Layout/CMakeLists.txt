meshfuse_library(Layout Box.cpp ElementType.cpp Mesh.cpp Sharding.cpp LINK MeshfuseSupport)
