<!-- DGX-1 with V100: two quads, each fully linked, and joined corner to corner by NVLink.
     Every GPU has six links. Two GPUs and a 100 Gb/s NIC share each PCIe 3 switch. Bus ids are made up. -->
<system version="1">
  <cpu numaid="0">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="0" sm="70">
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:21:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:22:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:12:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="1" sm="70">
          <nvlink target="0000:11:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:21:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:22:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:18:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" dev="0" speed="100000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:20:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:21:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="2" sm="70">
          <nvlink target="0000:11:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:22:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:41:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:22:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="3" sm="70">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:12:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:21:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:28:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" dev="1" speed="100000" gdr="1"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:30:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:31:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="4" sm="70">
          <nvlink target="0000:11:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:41:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:32:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="5" sm="70">
          <nvlink target="0000:12:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:41:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="1" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:38:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_2" dev="2" speed="100000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" link_speed="8.0 GT/s PCIe" link_width="16">
      <pci busid="0000:41:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="6" sm="70">
          <nvlink target="0000:21:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:42:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:42:00.0" class="0x030200" link_speed="8.0 GT/s PCIe" link_width="16">
        <gpu dev="7" sm="70">
          <nvlink target="0000:22:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:31:00.0" count="2" tclass="0x030200"/>
          <nvlink target="0000:32:00.0" count="1" tclass="0x030200"/>
          <nvlink target="0000:41:00.0" count="2" tclass="0x030200"/>
        </gpu>
      </pci>
      <pci busid="0000:48:00.0" class="0x020700" link_speed="8.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_3" dev="3" speed="100000" gdr="1"/></nic>
      </pci>
    </pci>
  </cpu>
</system>
