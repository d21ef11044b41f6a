<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE topology SYSTEM "hwloc2.dtd">
<!-- An invented machine: 8 GPUs in pairs on PCIe switches; 0, 1, 4 and 5 are on socket 0. -->
<topology version="2.0">
  <object type="Machine" os_index="0" cpuset="0x3" complete_cpuset="0x3" nodeset="0x3" complete_nodeset="0x3" gp_index="1">
    <object type="Package" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="25">
      <object type="NUMANode" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="2"/>
      <object type="PU" os_index="0" cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1" gp_index="3"/>
      <object type="Bridge" gp_index="15" bridge_type="0-1" depth="0" bridge_pci="0000:[00-05]">
        <object type="Bridge" gp_index="14" bridge_type="1-1" depth="1" bridge_pci="0000:[01-05]" pci_busid="0000:00:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="Bridge" gp_index="13" bridge_type="1-1" depth="1" bridge_pci="0000:[02-05]" pci_busid="0000:01:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
            <object type="Bridge" gp_index="6" bridge_type="1-1" depth="1" bridge_pci="0000:[03-03]" pci_busid="0000:02:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="4" pci_busid="0000:03:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="5" name="rsmi0" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="9" bridge_type="1-1" depth="1" bridge_pci="0000:[04-04]" pci_busid="0000:02:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="7" pci_busid="0000:04:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="8" name="rsmi1" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="12" bridge_type="1-1" depth="1" bridge_pci="0000:[05-05]" pci_busid="0000:02:02.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="10" pci_busid="0000:05:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="11" name="mlx5_0" osdev_type="3"/>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Bridge" gp_index="24" bridge_type="0-1" depth="0" bridge_pci="0000:[40-44]">
        <object type="Bridge" gp_index="23" bridge_type="1-1" depth="1" bridge_pci="0000:[41-44]" pci_busid="0000:40:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="Bridge" gp_index="22" bridge_type="1-1" depth="1" bridge_pci="0000:[42-44]" pci_busid="0000:41:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
            <object type="Bridge" gp_index="18" bridge_type="1-1" depth="1" bridge_pci="0000:[43-43]" pci_busid="0000:42:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="16" pci_busid="0000:43:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="17" name="rsmi4" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="21" bridge_type="1-1" depth="1" bridge_pci="0000:[44-44]" pci_busid="0000:42:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="19" pci_busid="0000:44:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="20" name="rsmi5" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
    </object>
    <object type="Package" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="49">
      <object type="NUMANode" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="26"/>
      <object type="PU" os_index="1" cpuset="0x2" complete_cpuset="0x2" nodeset="0x2" complete_nodeset="0x2" gp_index="27"/>
      <object type="Bridge" gp_index="36" bridge_type="0-1" depth="0" bridge_pci="0000:[20-24]">
        <object type="Bridge" gp_index="35" bridge_type="1-1" depth="1" bridge_pci="0000:[21-24]" pci_busid="0000:20:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="Bridge" gp_index="34" bridge_type="1-1" depth="1" bridge_pci="0000:[22-24]" pci_busid="0000:21:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
            <object type="Bridge" gp_index="30" bridge_type="1-1" depth="1" bridge_pci="0000:[23-23]" pci_busid="0000:22:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="28" pci_busid="0000:23:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="29" name="rsmi2" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="33" bridge_type="1-1" depth="1" bridge_pci="0000:[24-24]" pci_busid="0000:22:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="31" pci_busid="0000:24:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="32" name="rsmi3" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
          </object>
        </object>
      </object>
      <object type="Bridge" gp_index="48" bridge_type="0-1" depth="0" bridge_pci="0000:[80-85]">
        <object type="Bridge" gp_index="47" bridge_type="1-1" depth="1" bridge_pci="0000:[81-85]" pci_busid="0000:80:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
          <object type="Bridge" gp_index="46" bridge_type="1-1" depth="1" bridge_pci="0000:[82-85]" pci_busid="0000:81:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
            <object type="Bridge" gp_index="39" bridge_type="1-1" depth="1" bridge_pci="0000:[83-83]" pci_busid="0000:82:00.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="37" pci_busid="0000:83:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="38" name="rsmi6" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="42" bridge_type="1-1" depth="1" bridge_pci="0000:[84-84]" pci_busid="0000:82:01.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="40" pci_busid="0000:84:00.0" pci_type="0380 [1002:740f] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="41" name="rsmi7" osdev_type="1">
                  <info name="GPUModel" value="Example GPU"/>
                </object>
              </object>
            </object>
            <object type="Bridge" gp_index="45" bridge_type="1-1" depth="1" bridge_pci="0000:[85-85]" pci_busid="0000:82:02.0" pci_type="0604 [10b5:8747] [0000:0000] 00" pci_link_speed="31.5">
              <object type="PCIDev" gp_index="43" pci_busid="0000:85:00.0" pci_type="0207 [15b3:101b] [0000:0000] 00" pci_link_speed="31.5">
                <object type="OSDev" gp_index="44" name="mlx5_1" osdev_type="3"/>
              </object>
            </object>
          </object>
        </object>
      </object>
    </object>
  </object>
</topology>
