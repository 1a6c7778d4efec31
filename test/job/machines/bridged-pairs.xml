<!-- Four A100s on PCIe 4, two under each CPU. An NVLink bridge joins each two. Bus ids are made up. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:10:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="0" sm="80">
        <nvlink target="0000:11:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:11:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="1" sm="80">
        <nvlink target="0000:10:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:20:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="2" sm="80">
        <nvlink target="0000:21:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
    <pci busid="0000:21:00.0" class="0x030200" link_speed="16.0 GT/s PCIe" link_width="16">
      <gpu dev="3" sm="80">
        <nvlink target="0000:20:00.0" count="12" tclass="0x030200"/>
      </gpu>
    </pci>
  </cpu>
</system>
