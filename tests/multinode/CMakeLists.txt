add_executable(multinode_rank rank.cpp)
target_link_libraries(multinode_rank PRIVATE rf_api)

foreach(case
    mpirun_on_two_nodes
    mpirun_on_three_nodes_with_ranks_dealt_in_turn
    ringfence_run_reaches_other_nodes_through_mpirun
    interface_counters_agree_with_the_plan
    survivors_of_a_killed_node_shrink
    survivors_of_a_cut_link_shrink
    useless_interfaces_are_passed_over
    the_good_interface_may_be_the_last_of_many
    a_named_interface_that_is_useless_is_explained_on_every_rank
    link_local_ipv6_alone_is_said_to_be_unsupported
    ipv6_alone_is_enough
    one_node_needs_no_network_and_no_dev_shm
    strangers_are_ignored_and_two_nodes_need_no_dev_shm
    an_unreachable_rendezvous_names_its_addresses)
  if(RF_HAVE_UCX)
    rf_python_test(multinode.${case} multinode_test.py $<TARGET_FILE_DIR:multinode_rank> ${case})
  else()
    add_test(NAME multinode.${case} COMMAND sh -c "echo needs UCX; exit 77")
    set_tests_properties(multinode.${case} PROPERTIES SKIP_RETURN_CODE 77)
  endif()
endforeach()
