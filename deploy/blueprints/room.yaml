blueprint:
  name: A person's room, from edgeid
  description: >-
    The room in which someone last spoke: that of the device or satellite that heard them best.
    It is unknown once no device has heard them for five minutes.
  domain: template
  homeassistant:
    min_version: 2025.4.0
  input:
    heard:
      name: Heard recently
      description: The person's "heard recently" sensor on each device.
      selector:
        entity:
          multiple: true
          filter:
            domain: binary_sensor
            integration: mqtt
    measure:
      name: Measure
      description: The level suits microphones of one kind and gain. The SNR suits a mixture.
      default: level_dbfs
      selector:
        select:
          options: [level_dbfs, snr_db]

variables:
  heard: !input heard
  measure: !input measure

trigger:
  # Debounce: one device may need one more chunk than another to identify the speaker.
  - trigger: state
    entity_id: !input heard
    for: {seconds: 2}

sensor:
  icon: mdi:map-marker-account
  # Turns within five seconds of the latest one's start count as one utterance: devices segment
  # speech at different boundaries, and the nearest may leave a segment unidentified.
  state: >-
    {% set recent = namespace(turns=[]) %}
    {% for sensor in heard if is_state(sensor, 'on') %}
      {% for turn in state_attr(sensor, 'turns') or [] %}
        {% set start = as_timestamp(turn.start_time) %}
        {% set recent.turns = recent.turns + [{
          'room': turn.satellite or area_name(sensor) or device_attr(sensor, 'name')[7:],
          'start': start,
          'end': start + (86400 if turn.seconds is none else turn.seconds) + 5,
          'strength': turn[measure],
        }] %}
      {% endfor %}
    {% endfor %}
    {% if recent.turns %}
      {% set latest_start = recent.turns | map(attribute='start') | max %}
      {{ (recent.turns | selectattr('end', '>=', latest_start) | max(attribute='strength')).room }}
    {% else %}
      {{ none }}
    {% endif %}
