# What husky 8.0 and 9 write into their folder `_`, by the SHA-256 of each file. These only pass a hook on to the script
# of the same name in the folder above.
files:
  .gitignore: [684888c0ebb17f374298b65ee2807526c066094c701bcc7ebbe1c1095f494fc1]
  h:
    - 548990e1c11285694096184993d907b258d41235461a7ca2551e3b53ff9d3a38
    - 70200b200ca709b0622784f93839a5b2872333a917a09afddefd7dc2d8cdc680
  husky.sh:
    - c1641b48a19909e308e8f203af9e945932a7a28dedc22d87f1ac070337cfdadb
    - 21122903fca7209a13c991e5be68780636e28f1b8f0ae7ea07ed0065dfe37268
# Under any other name.
hooks:
  - ac0574d1de5337c5d034f8ea867d42b2e5c41faa68a9ee663a49f1c448c91072
  - 34fe496008be71d8fdd446b2cce81e4bb0406109c130eafc583fbd9fe33244e2
