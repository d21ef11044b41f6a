# shellcheck shell=bash
# The guest's network: adapter rxeN on interface ethN, both plugged into one switch.

# The two ends are in one kernel, which must accept its own addresses from the switch, and answer
# for each only on its own interface.
echo 1 >/proc/sys/net/ipv4/conf/all/accept_local
echo 1 >/proc/sys/net/ipv4/conf/all/arp_ignore
# Only the ethN get addresses, and only for IPv4.
echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6
{
  echo link set lo up
  echo link add switch up type bridge
  for n in 0 1; do
    # Room for RoCE's largest packets, of 4096 bytes.
    echo link add eth$n mtu 4200 up type veth peer name port$n mtu 4200
    echo link set port$n master switch up
    echo address add 10.77.0.$((n + 1))/24 dev eth$n
  done
} | ip -batch -
for n in 0 1; do
  rdma link add rxe$n type rxe netdev eth$n
  echo 0 >/sys/class/infiniband/rxe$n/ports/1/hw_counters/lifespan # or a reading may be 10 ms old
done
