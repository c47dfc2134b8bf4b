# edgeid's settings. Every key is optional, and `edgeid setup` writes the common ones.
# After an edit, run: edgeid reload

# device: kitchen
# engine: cascade
# microphone:
#   name: USB
#   channel: 0
# mqtt:
#   url: mqtt://homeassistant.local:1883
#   username: kitchen
#   password_file: secrets/mqtt-password
# trusted_key_file: secrets/device.key
# share_recordings: false
# page:
#   enabled: true
# satellites:
#   speech_to_text: tcp://homeassistant.local:10300
#   host: 0.0.0.0
#   ports:
#     hall: 10301
#     workshop:
#       port: 10302
#       allow: enrolled
#       cut_other_voices: true
