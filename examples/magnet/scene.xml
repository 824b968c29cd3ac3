<mujoco>
  <worldbody>
    <body name="cart">
      <joint name="slide" type="slide" axis="1 0 0" stiffness="8"/>
      <geom type="box" size="0.02 0.02 0.01" mass="0.2"/>
    </body>
    <body name="magnet" pos="0.15 0 0">
      <geom type="cylinder" size="0.02 0.01" zaxis="1 0 0"/>
    </body>
  </worldbody>
</mujoco>
