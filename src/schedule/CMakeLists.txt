rf_component(schedule
  SOURCES cost.cpp direct.cpp direct_mapped.cpp hierarchical.cpp rails.cpp picker.cpp ring.cpp
          schedule.cpp spanning_tree.cpp timetable.cpp traffic.cpp tree.cpp within_node.cpp
  USES rf_base)
