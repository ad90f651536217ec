meshfuse_library(Support ControlGroups.cpp Error.cpp File.cpp Memory.cpp Text.cpp)
