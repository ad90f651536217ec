meshfuse_unit_test(CheckTests CompareTest.cpp PrepareTest.cpp LINK MeshfuseCheckPrepare)
meshfuse_use_mlir(CheckTests Dialect)
