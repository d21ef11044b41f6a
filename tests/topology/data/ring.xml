<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- An invented machine: 6 GPUs on two sockets, in the xGMI ring 0 3 1 4 2 5. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="14">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="Bridge" gp_index="13" bridge_type="0-1" depth="0" bridge_pci="0000:[00-03]">
        <object type="Bridge" gp_index="6" bridge_type="1-1" depth="1" bridge_pci="0000:[01-01]" pci_busid="0000:00:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="4" pci_busid="0000:01:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="5" name="rsmi0" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="9" bridge_type="1-1" depth="1" bridge_pci="0000:[02-02]" pci_busid="0000:00:02.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="7" pci_busid="0000:02:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="8" name="rsmi1" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="12" bridge_type="1-1" depth="1" bridge_pci="0000:[03-03]" pci_busid="0000:00:03.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="10" pci_busid="0000:03:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="11" name="rsmi2" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="27">
      <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="15"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="16"/>
      <object type="Bridge" gp_index="26" bridge_type="0-1" depth="0" bridge_pci="0000:[80-83]">
        <object type="Bridge" gp_index="19" bridge_type="1-1" depth="1" bridge_pci="0000:[81-81]" pci_busid="0000:80:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="17" pci_busid="0000:81:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="18" name="rsmi3" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="22" bridge_type="1-1" depth="1" bridge_pci="0000:[82-82]" pci_busid="0000:80:02.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="20" pci_busid="0000:82:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="21" name="rsmi4" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
        <object type="Bridge" gp_index="25" bridge_type="1-1" depth="1" bridge_pci="0000:[83-83]" pci_busid="0000:80:03.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="PCIDev" gp_index="23" pci_busid="0000:83:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
            <object type="OSDev" gp_index="24" name="rsmi5" osdev_type="1">
              <info name="GPUModel" value="Example GPU"/>
            </object>
          </object>
        </object>
      </object>
    </object>
  </object>
  <distances2 type="OSDev" nbobjs="6" kind="9" name="XGMIBandwidth" indexing="gp">
    <indexes length="16">5 8 11 18 21 24 </indexes>
    <u64values length="38">1000000 50000 50000 50000 50000 50000 </u64values>
    <u64values length="38">50000 1000000 50000 50000 50000 50000 </u64values>
    <u64values length="38">50000 50000 1000000 50000 50000 50000 </u64values>
    <u64values length="38">50000 50000 50000 1000000 50000 50000 </u64values>
    <u64values length="38">50000 50000 50000 50000 1000000 50000 </u64values>
    <u64values length="38">50000 50000 50000 50000 50000 1000000 </u64values>
  </distances2>
  <distances2 type="OSDev" nbobjs="6" kind="5" name="XGMIHops" indexing="gp">
    <indexes length="16">5 8 11 18 21 24 </indexes>
    <u64values length="12">0 2 2 1 3 1 </u64values>
    <u64values length="12">2 0 2 1 1 3 </u64values>
    <u64values length="12">2 2 0 3 1 1 </u64values>
    <u64values length="12">1 1 3 0 2 2 </u64values>
    <u64values length="12">3 1 1 2 0 2 </u64values>
    <u64values length="12">1 3 1 2 2 0 </u64values>
  </distances2>
</topology>
