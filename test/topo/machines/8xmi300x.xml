<!-- Eight MI300X, with one xGMI link between every two, and a 400 Gb/s NIC on each one's PCIe 5
     switch. Bus ids are made up. -->
<system version="2">
  <cpu numaid="0">
    <pci busid="0000:10:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:11:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="0" gcn="gfx942">
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:18:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_0" dev="0" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:20:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:21:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="1" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:28:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_1" dev="1" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:30:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:31:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="2" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:38:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_2" dev="2" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:40:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:41:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="3" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:48:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_3" dev="3" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
  </cpu>
  <cpu numaid="1">
    <pci busid="0000:50:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:51:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="4" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:58:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_4" dev="4" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:60:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:61:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="5" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:68:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_5" dev="5" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:70:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:71:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="6" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:81:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:78:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_6" dev="6" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
    <pci busid="0000:80:00.0" class="0x060400" link_speed="32.0 GT/s PCIe" link_width="16">
      <pci busid="0000:81:00.0" class="0x120000" link_speed="32.0 GT/s PCIe" link_width="16">
        <gpu dev="7" gcn="gfx942">
          <xgmi target="0000:11:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:21:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:31:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:41:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:51:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:61:00.0" count="1" tclass="0x120000"/>
          <xgmi target="0000:71:00.0" count="1" tclass="0x120000"/>
        </gpu>
      </pci>
      <pci busid="0000:88:00.0" class="0x020700" link_speed="32.0 GT/s PCIe" link_width="16">
        <nic><net name="mlx5_7" dev="7" speed="400000" gdr="1"/></nic>
      </pci>
    </pci>
  </cpu>
</system>
