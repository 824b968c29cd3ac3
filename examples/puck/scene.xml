<mujoco>
  <option timestep="0.002"/>
  <worldbody>
    <geom type="plane" size="4 4 0.1" friction="0.03"/>
    <body name="fan" pos="-0.25 0 0.06"><geom type="box" size="0.03 0.06 0.06"/></body>
    <body name="puck" pos="0 0 0.01">
      <freejoint/>
      <geom type="box" size="0.035 0.035 0.01" mass="0.06" friction="0.03"/>
    </body>
  </worldbody>
</mujoco>
