rf_component(bootstrap
  SOURCES channel.cpp connections.cpp dialler.cpp door.cpp gathering.cpp interfaces.cpp join.cpp
          meeting.cpp mesh.cpp poller.cpp process.cpp protocol.cpp rendezvous.cpp socket.cpp
          switchboard.cpp
  USES rf_base)
