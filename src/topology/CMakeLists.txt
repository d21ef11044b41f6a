rf_component(topology
  SOURCES affinity.cpp best_ring.cpp hwloc_reader.cpp kfd.cpp link_graph.cpp machine.cpp
          node_plan.cpp pack_rings.cpp rdma_ports.cpp runtime_links.cpp system_files.cpp trees.cpp
          xml_file.cpp
  USES rf_base rf_platform rf_hwloc)
