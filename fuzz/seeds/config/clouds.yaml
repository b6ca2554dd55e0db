base: &base {username: ada}
clouds:
  prod: # the real one
    auth:
      <<: *base
      password: 'pä#ss;w&<rd'
      project_name: !!str 007
    regions: [east, {name: "west"}]
    cacert: |
      text
