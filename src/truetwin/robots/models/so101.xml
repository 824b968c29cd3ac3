<mujoco model="so101">
  <!-- The SO-101 with zeros at mid-range. Frames, inertias, limits and stock servo values are the
       figures that TheRobotStudio publishes; the geometry is boxes around their parts. -->
  <compiler angle="radian"/>
  <default>
    <default class="so101">
      <joint axis="0 0 1" armature="0.028" damping="0.6" frictionloss="0.052"/>
      <position kp="998.22" kv="2.731" forcerange="-3.35 3.35" inheritrange="1"/>
      <geom type="box" rgba="0.95 0.78 0.2 1"/>
      <default class="so101_servo">
        <geom rgba="0.13 0.13 0.15 1"/>
      </default>
      <default class="so101_pad">
        <geom condim="4" solref="0.01 1"/>
      </default>
    </default>
  </default>
  <worldbody>
    <body name="base" childclass="so101">
      <inertial mass="0.147" pos="0.0137179 -0.0000520 0.0334843"
                fullinertia="114.686e-6 136.117e-6 130.364e-6 -0.460e-6 4.972e-6 0.098e-6"/>
      <geom pos="0.021 0 0.006" size="0.0435 0.0555 0.006"/>
      <geom pos="0.011 0 0.04" size="0.042 0.025 0.028"/>
      <body name="shoulder" pos="0.0388353 0 0.0624" quat="0 0 1 0">
        <joint name="shoulder_pan" range="-1.9198622 1.9198622"/>
        <inertial mass="0.100006" pos="-0.0307604 -0.0000167 -0.0252713"
                  fullinertia="83.759e-6 81.040e-6 23.978e-6 0.076e-6 -1.163e-6 0.155e-6"/>
        <geom pos="-0.031 0 0.004" size="0.018 0.024 0.042"/>
        <geom class="so101_servo" pos="-0.0304 0 -0.0417" size="0.0124 0.0198 0.0227"/>
        <body name="upper_arm" pos="-0.0303992 -0.0182778 -0.0542" quat="1 -1 -1 -1">
          <joint name="shoulder_lift" range="-1.7453293 1.7453293"/>
          <inertial mass="0.103" pos="-0.0898471 -0.0083822 0.0184089"
                    fullinertia="40.800e-6 147.318e-6 142.487e-6 -19.782e-6 -0.040e-6 0.009e-6"/>
          <geom pos="-0.059 0 0.02" size="0.071 0.012 0.032"/>
          <geom class="so101_servo" pos="-0.1126 -0.0155 0.0183" size="0.0124 0.0227 0.0198"/>
          <body name="lower_arm" pos="-0.11257 -0.028 0" quat="1 0 0 1">
            <joint name="elbow_flex" range="-1.69 1.69"/>
            <inertial mass="0.104" pos="-0.0980701 0.0032438 0.0182831"
                      fullinertia="28.744e-6 159.844e-6 145.290e-6 7.412e-6 1.264e-6 -0.049e-6"/>
            <geom pos="-0.053 0 0.02" size="0.065 0.012 0.032"/>
            <geom class="so101_servo" pos="-0.1224 0.0052 0.0183" size="0.0227 0.0124 0.0198"/>
            <body name="wrist" pos="-0.1349 0.0052 0" quat="1 0 0 -1">
              <joint name="wrist_flex" range="-1.6580628 1.6580628"/>
              <inertial mass="0.079" pos="-0.0001033 -0.0386143 0.0281156"
                        fullinertia="36.826e-6 25.391e-6 21.000e-6 0.018e-6 -0.053e-6 3.641e-6"/>
              <geom pos="-0.001 -0.012 0.022" size="0.015 0.024 0.031"/>
              <geom class="so101_servo" pos="0 -0.0428 0.0306" size="0.0124 0.0198 0.0227"/>
              <body name="gripper" pos="0 -0.0611 0.0181" quat="0.0172091 -0.0172091 0.706897 0.706897">
                <joint name="wrist_roll" range="-2.7438473 2.8412063"/>
                <inertial mass="0.087" pos="0.0002136 0.0002451 -0.025187"
                          fullinertia="27.509e-6 43.366e-6 34.506e-6 -0.335e-6 -5.735e-6 -0.052e-6"/>
                <geom pos="-0.015 0 -0.02" size="0.02 0.024 0.02"/>
                <geom class="so101_servo" pos="0.0077 0 -0.0234" size="0.0227 0.0198 0.0124"/>
                <geom pos="-0.02 0 -0.061" size="0.0075 0.009 0.022"/>
                <geom name="fixed_pad" class="so101_pad" pos="-0.0119 0 -0.0932" size="0.004 0.0065 0.0112"/>
                <site name="gripperframe" pos="-0.0079 -0.0002181 -0.0981274" quat="1 0 1 0" group="3"/>
                <body name="jaw" pos="0.0202 0.0188 -0.0234" quat="1 1 0 0">
                  <joint name="gripper" range="-0.174533 1.7453292"/>
                  <inertial mass="0.012" pos="-0.001575 -0.0300244 0.0192755"
                            fullinertia="6.614e-6 1.890e-6 5.287e-6 -0.320e-6 -0.006e-6 -0.110e-6"/>
                  <geom pos="-0.001 -0.025 0.0189" size="0.007 0.035 0.009"/>
                  <geom name="moving_pad" class="so101_pad" pos="-0.0083 -0.071 0.0189" size="0.004 0.011 0.0065"/>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact>
    <!-- MuJoCo skips contacts with a body's parent, unless that parent is fixed to the world. -->
    <exclude body1="base" body2="shoulder"/>
  </contact>
  <actuator>
    <position class="so101" name="shoulder_pan" joint="shoulder_pan"/>
    <position class="so101" name="shoulder_lift" joint="shoulder_lift"/>
    <position class="so101" name="elbow_flex" joint="elbow_flex"/>
    <position class="so101" name="wrist_flex" joint="wrist_flex"/>
    <position class="so101" name="wrist_roll" joint="wrist_roll"/>
    <position class="so101" name="gripper" joint="gripper"/>
  </actuator>
</mujoco>
