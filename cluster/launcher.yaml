# A cluster on AWS:  ray up cluster/launcher.yaml
# First set the image to your pushed copy, and the EFS file system's id and the region. Its mount
# targets must admit the cluster's security group. For AMI_ID, take a current Ubuntu machine image
# with Docker and NVIDIA's driver, such as AWS's "Deep Learning Base GPU AMI". With none, Ray takes
# one of Ubuntu 18.04, whose driver is too old for the CUDA that torch brings.
cluster_name: bec-ray
auth_mode: token
max_workers: 12
idle_timeout_minutes: 10

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu

docker:
  image: bec-ray:0.1.0
  container_name: bec-ray
  run_options:
    - --ulimit nofile=65536:65536
    - --volume /shared:/shared
    # Not in the Dockerfile, because on Kubernetes it would give every pod all of a node's GPUs.
    - --env NVIDIA_VISIBLE_DEVICES=all

# Jobs share out the nodes that are up when a stage starts, so min_workers sets their size.
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      ImageId: &machine AMI_ID
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 200}
  cpu:
    min_workers: 2
    max_workers: 10
    resources: {}
    node_config:
      InstanceType: c6i.4xlarge
      ImageId: *machine
      BlockDeviceMappings: *disk
  gpu:  # four GPUs a node
    min_workers: 1
    max_workers: 2
    resources: {}
    node_config:
      InstanceType: g5.12xlarge
      ImageId: *machine
      BlockDeviceMappings: *disk

initialization_commands:
  - sudo apt-get update && sudo apt-get install -y nfs-common
  - sudo mkdir -p /shared
  - mountpoint -q /shared || sudo mount -t nfs4 FILE_SYSTEM_ID.efs.us-west-2.amazonaws.com:/ /shared
  - sudo chown 1000 /shared  # the image's user
setup_commands: []

# The dashboard stays on the head's loopback: `ray dashboard cluster/launcher.yaml` forwards it.
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
