<mujoco model="panda">
  <!-- A Franka Panda with a parallel gripper of 85 mm, as heavy and as long as a Robotiq 2F-85.
       Frames, inertias and limits are the published figures; the geometry is capsules and boxes.
       The stock servos are stiff, as in most simulations. `gripper` is half the opening. -->
  <compiler angle="radian"/>
  <option integrator="implicitfast"/>
  <default>
    <default class="panda">
      <joint axis="0 0 1" armature="0.1" damping="1" range="-2.8973 2.8973"/>
      <position forcerange="-87 87" inheritrange="1"/>
      <geom type="capsule" size="0.055" rgba="0.93 0.93 0.95 1"/>
      <default class="panda_finger">
        <joint type="slide" range="0 0.0425" armature="1" damping="20"/>
        <geom type="box" size="0.011 0.004 0.03" condim="4" solref="0.01 1" rgba="0.2 0.2 0.22 1"/>
      </default>
    </default>
  </default>
  <worldbody>
    <body name="link0" childclass="panda">
      <inertial mass="0.629769" pos="-0.041018 -0.00014 0.049974"
                fullinertia="0.00315 0.00388 0.004285 0.0000008 0.00015 0.0000082"/>
      <geom type="box" pos="-0.04 0 0.072" size="0.11 0.09 0.068"/>
      <body name="link1" pos="0 0 0.333">
        <joint name="joint1"/>
        <inertial mass="4.970684" pos="0.003875 0.002081 -0.04762"
                  fullinertia="0.70337 0.70661 0.009117 -0.000139 0.006772 0.019169"/>
        <geom fromto="0 0 -0.135 0 -0.07 0"/>
        <body name="link2" quat="1 -1 0 0">
          <joint name="joint2" range="-1.7628 1.7628"/>
          <inertial mass="0.646926" pos="-0.003141 -0.02872 0.003495"
                    fullinertia="0.007962 0.02811 0.025995 -0.003925 0.010254 0.000704"/>
          <geom fromto="0 0 0.07 0 -0.14 0"/>
          <body name="link3" pos="0 -0.316 0" quat="1 1 0 0">
            <joint name="joint3"/>
            <inertial mass="3.228604" pos="0.027518 0.039252 -0.066502"
                      fullinertia="0.037242 0.036155 0.01083 -0.004761 -0.011396 -0.012805"/>
            <geom fromto="0 0 -0.1 0.0825 0.055 0"/>
            <body name="link4" pos="0.0825 0 0" quat="1 1 0 0">
              <joint name="joint4" range="-3.0718 -0.0698"/>
              <inertial mass="3.587895" pos="-0.05317 0.104419 0.027454"
                        fullinertia="0.025853 0.019552 0.028323 0.007796 -0.001332 0.008641"/>
              <geom fromto="0 0 0.055 -0.0825 0.08 0"/>
              <body name="link5" pos="-0.0825 0.384 0" quat="1 -1 0 0">
                <joint name="joint5"/>
                <inertial mass="1.225946" pos="-0.011953 0.041065 -0.038437"
                          fullinertia="0.035549 0.029474 0.008627 -0.002117 -0.004037 0.000229"/>
                <geom size="0.045" fromto="0 0.01 -0.21 0 0.08 0"/>
                <body name="link6" quat="1 1 0 0">
                  <joint name="joint6" range="-0.0175 3.7525"/>
                  <inertial mass="1.666555" pos="0.060149 -0.014117 -0.010517"
                            fullinertia="0.001964 0.004354 0.005433 0.000109 -0.001158 0.000341"/>
                  <geom size="0.045" fromto="0 0 0 0.088 0.03 0"/>
                  <body name="link7" pos="0.088 0 0" quat="1 1 0 0">
                    <joint name="joint7"/>
                    <inertial mass="0.735522" pos="0.010517 -0.004252 0.061597"
                              fullinertia="0.012516 0.010027 0.004815 -0.000428 -0.001196 -0.000741"/>
                    <geom type="cylinder" size="0.044" fromto="0 0 0.052 0 0 0.107"/>
                    <body name="hand" pos="0 0 0.107" quat="0.3826834 0 0 0.9238795">
                      <inertial mass="1.0226" pos="0 0 0.03705" diaginertia="0.00097 0.00069 0.00051"/>
                      <geom type="box" pos="0 0 0.05" size="0.037 0.05 0.048" rgba="0.2 0.2 0.22 1"/>
                      <site name="flange" quat="0 0 0 1" group="3"/>
                      <site name="pinch" pos="0 0 0.1488" quat="0 0 0 1" group="3"/>
                      <body name="left_finger" pos="0 0.004 0.129" childclass="panda_finger">
                        <joint name="gripper" axis="0 1 0"/>
                        <inertial mass="0.015" pos="0 0 0" diaginertia="5e-6 5e-6 1e-6"/>
                        <geom name="left_pad"/>
                      </body>
                      <body name="right_finger" pos="0 -0.004 0.129" childclass="panda_finger">
                        <joint name="gripper_mirror" axis="0 -1 0" armature="0.01" damping="0"/>
                        <inertial mass="0.015" pos="0 0 0" diaginertia="5e-6 5e-6 1e-6"/>
                        <geom name="right_pad"/>
                      </body>
                    </body>
                  </body>
                </body>
              </body>
            </body>
          </body>
        </body>
      </body>
    </body>
  </worldbody>
  <contact>
    <exclude body1="link0" body2="link1"/>
    <exclude body1="left_finger" body2="right_finger"/>
  </contact>
  <equality>
    <joint joint1="gripper_mirror" joint2="gripper" solimp="0.99 0.999 0.001" solref="0.01 1"/>
  </equality>
  <actuator>
    <position class="panda" name="joint1" joint="joint1" kp="4500" kv="450"/>
    <position class="panda" name="joint2" joint="joint2" kp="4500" kv="450"/>
    <position class="panda" name="joint3" joint="joint3" kp="3500" kv="350"/>
    <position class="panda" name="joint4" joint="joint4" kp="3500" kv="350"/>
    <position class="panda" name="joint5" joint="joint5" kp="2000" kv="200" forcerange="-12 12"/>
    <position class="panda" name="joint6" joint="joint6" kp="2000" kv="200" forcerange="-12 12"/>
    <position class="panda" name="joint7" joint="joint7" kp="2000" kv="200" forcerange="-12 12"/>
    <position class="panda" name="gripper" joint="gripper" kp="2000" kv="80" forcerange="-100 100"/>
  </actuator>
</mujoco>
