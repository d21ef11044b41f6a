rf_test(network_test SOURCES network_test.cpp node.cpp queues_test.cpp USES rf_network rf_test_meshes)
target_compile_definitions(network_test PRIVATE RF_TEST_UCX=$<BOOL:${RF_HAVE_UCX}>)
