meshfuse_library(Support Error.cpp)
