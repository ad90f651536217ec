add_executable(meshfuse-plan
  meshfuse-plan.cpp
  Calibrate.cpp
  Flags.cpp
  Place.cpp
  PlanFlags.cpp
  Search.cpp
  SearchFlags.cpp
  Simulate.cpp
  Validate.cpp
)
target_link_libraries(meshfuse-plan PRIVATE MeshfusePlanner MeshfuseCommandLine)
