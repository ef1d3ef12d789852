# Print each entity change event. It needs no secret, so `sam local invoke HelloFunction` can run it.
name: hello
source:
  type: kafka
filter:
  event_type: EntityChangeEvent_v1
action:
  type: hello_world
