meshfuse_unit_test(SupportTests FileTest.cpp LINK MeshfuseSupport)
