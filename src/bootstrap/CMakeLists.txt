rf_component(bootstrap
  SOURCES channel.cpp connections.cpp dialler.cpp listener.cpp gathering.cpp interfaces.cpp join.cpp
          meeting.cpp mesh.cpp named_address.cpp poller.cpp process.cpp protocol.cpp rendezvous.cpp
          socket.cpp detached.cpp dispatcher.cpp poll_set.cpp task_thread.cpp
  USES rf_base)
