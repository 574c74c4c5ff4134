AWSTemplateFormatVersion: "2010-09-09"
Description: Scheduled runs of das on a short-lived EMR cluster. The runbook is docs/emr.md.

Parameters:
  Build:
    Type: String
    Description: The name that `python -m deploy.emr.build` printed.
    AllowedPattern: "[0-9A-Za-z.-]+"
  Zone:
    Type: AWS::EC2::AvailabilityZone::Name
    Description: A zone that offers the instance types.
  NotifyEmail:
    Type: String
    Description: Who hears how each run ended. That an input failed its checks is confidential.
    AllowedPattern: ".+@.+"
  CustodianRoleArn:
    Type: String
    Description: A role that may read the logs and the diagnostics, which name confidential rows. Empty for none.
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:role/.+)?"
  ScheduleExpression:
    Type: String
    Description: When to fire, in UTC. Every firing starts a cluster, even if there is nothing to do.
    Default: cron(0 6 ? * MON *)
  ScheduleState:
    Type: String
    Description: Enable it once a run on demand has succeeded.
    Default: DISABLED
    AllowedValues: [ENABLED, DISABLED]
  ReleaseLabel:
    Type: String
    Description: An EMR release with Python 3.11 and Spark 3.5.6 to 4.1, which means emr-7.13.0 or later.
    Default: emr-spark-8.1.0
    AllowedPattern: 'emr-(7\.(1[3-9]|[2-9][0-9])|spark-8\.[0-9]+)\.[0-9]+'
  PrimaryInstanceType:
    Type: String
    Description: Runs the driver. Its processor must be of the build's architecture.
    Default: r6i.xlarge
  CoreInstanceType:
    Type: String
    Description: Runs the executors, each of which takes 4 cores and 10.5 GiB.
    Default: m6i.2xlarge
  CoreNodes:
    Type: Number
    Default: 2
    MinValue: 1
  MaxRunHours:
    Type: Number
    Description: A run that takes longer is stopped, and the next one resumes it.
    Default: 6
    MinValue: 1
    MaxValue: 168
  GurobiLicence:
    Type: String
    Description: Whether to install secrets/gurobi.lic from the code bucket on every node.
    Default: "false"
    AllowedValues: ["true", "false"]
  NetworkCidr:
    Type: String
    Description: The addresses of the cluster's own VPC.
    Default: 10.77.0.0/22
    AllowedPattern: '[0-9.]+/(1[6-9]|2[0-6])'
  LogDays:
    Type: Number
    Description: How long logs are kept.
    Default: 90
    MinValue: 1

Conditions:
  HasCustodian: !Not [!Equals [!Ref CustodianRoleArn, ""]]
  HasGurobi: !Equals [!Ref GurobiLicence, "true"]
  InVirginia: !Equals [!Ref AWS::Region, us-east-1]
  InSydney: !Equals [!Ref AWS::Region, ap-southeast-2]

Resources:
  # Keys. There are three so that neither EMR's service role nor a reader of releases can decrypt the records.
  # Keys, buckets and bucket policies outlive the stack: a lost ledger would allow a second draw.

  ConfidentialKey:
    Type: AWS::KMS::Key
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub "${AWS::StackName}: input and work files"
      EnableKeyRotation: true

  ClusterKey:
    Type: AWS::KMS::Key
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub "${AWS::StackName}: disks, logs and code"
      EnableKeyRotation: true

  ReleaseKey:
    Type: AWS::KMS::Key
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: !Sub "${AWS::StackName}: releases, the ledger and notices"
      EnableKeyRotation: true
      KeyPolicy:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {AWS: !Sub "arn:${AWS::Partition}:iam::${AWS::AccountId}:root"}
            Action: kms:*
            Resource: "*"
          - Sid: AlarmsPublishToTheTopic
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: [kms:Decrypt, kms:GenerateDataKey*]
            Resource: "*"
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}

  # Buckets. das writes with boto3, which EMR's security configuration does not reach, so each has a default key.

  InputBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ConfidentialKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 3}}]

  InputBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref InputBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt InputBucket.Arn, !Sub "${InputBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - Sid: OnlyTheClusterReads
            Effect: Deny
            Principal: "*"
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource: !Sub ${InputBucket.Arn}/*
            Condition: {ArnNotEquals: {aws:PrincipalArn: !GetAtt NodeRole.Arn}}

  # Never versioned, so that deleting a run key destroys it. Nothing expires: only that key can resume its run.
  WorkBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ConfidentialKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}]

  WorkBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref WorkBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt WorkBucket.Arn, !Sub "${WorkBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - Sid: NoCopiesOfTheRunKey
            Effect: Deny
            Principal: "*"
            Action: [s3:PutBucketVersioning, s3:PutReplicationConfiguration]
            Resource: !GetAtt WorkBucket.Arn
          - Sid: OnlyTheClusterReadsOrPlantsARunKey
            Effect: Deny
            Principal: "*"
            Action: [s3:GetObject, s3:GetObjectVersion, s3:PutObject]
            Resource: [!Sub "${WorkBucket.Arn}/*/key.json", !Sub "${WorkBucket.Arn}/*/counts/*"]
            Condition: {ArnNotEquals: {aws:PrincipalArn: !GetAtt NodeRole.Arn}}
          - Sid: OnlyTheCustodianReadsTheRest
            Effect: Deny
            Principal: "*"
            Action: [s3:GetObject, s3:GetObjectVersion]
            Resource: !Sub ${WorkBucket.Arn}/*
            Condition:
              ArnNotEquals:
                aws:PrincipalArn:
                  - !GetAtt NodeRole.Arn
                  - !If [HasCustodian, !Ref CustodianRoleArn, !Ref AWS::NoValue]

  # Versioned, because measurements that are deleted by mistake cannot be drawn again.
  StagingBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ReleaseKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
            NoncurrentVersionExpiration: {NoncurrentDays: 30}
            ExpiredObjectDeleteMarker: true

  StagingBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref StagingBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt StagingBucket.Arn, !Sub "${StagingBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  LedgerBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ReleaseKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}

  LedgerBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref LedgerBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt LedgerBucket.Arn, !Sub "${LedgerBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}
          - Sid: NoEntryIsReplaced
            Effect: Deny
            Principal: "*"
            Action: s3:PutObject
            Resource: !Sub ${LedgerBucket.Arn}/*
            Condition: {"Null": {s3:if-none-match: "true"}}
          - Sid: NoEntryIsRemoved
            Effect: Deny
            Principal: "*"
            Action: [s3:DeleteObject, s3:DeleteObjectVersion, s3:PutLifecycleConfiguration, s3:PutBucketVersioning]
            Resource: [!GetAtt LedgerBucket.Arn, !Sub "${LedgerBucket.Arn}/*"]

  CodeBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ClusterKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      VersioningConfiguration: {Status: Enabled}
      LifecycleConfiguration:
        Rules: [{Status: Enabled, AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}}]

  CodeBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref CodeBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt CodeBucket.Arn, !Sub "${CodeBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  LogBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - BucketKeyEnabled: true
            ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !GetAtt ClusterKey.Arn}
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      LifecycleConfiguration:
        Rules:
          - Status: Enabled
            AbortIncompleteMultipartUpload: {DaysAfterInitiation: 1}
            ExpirationInDays: !Ref LogDays

  LogBucketPolicy:
    Type: AWS::S3::BucketPolicy
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Bucket: !Ref LogBucket
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OnlyOverTls
            Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt LogBucket.Arn, !Sub "${LogBucket.Arn}/*"]
            Condition: {Bool: {aws:SecureTransport: "false"}}

  # The network has no gateway to the internet: the nodes reach three AWS endpoints and nothing else.
  # EMR's managed policy lets the service use only what carries the tag.

  Network:
    Type: AWS::EC2::VPC
    Properties:
      CidrBlock: !Ref NetworkCidr
      EnableDnsHostnames: true
      EnableDnsSupport: true
      Tags: [{Key: for-use-with-amazon-emr-managed-policies, Value: "true"}]

  Subnet:
    Type: AWS::EC2::Subnet
    Properties:
      VpcId: !Ref Network
      CidrBlock: !Ref NetworkCidr
      AvailabilityZone: !Ref Zone
      MapPublicIpOnLaunch: false
      Tags: [{Key: for-use-with-amazon-emr-managed-policies, Value: "true"}]

  Routes:
    Type: AWS::EC2::RouteTable
    Properties:
      VpcId: !Ref Network

  SubnetRoutes:
    Type: AWS::EC2::SubnetRouteTableAssociation
    Properties:
      SubnetId: !Ref Subnet
      RouteTableId: !Ref Routes

  # EMR adds the rules between nodes. Two groups would then name each other, and neither could be deleted.
  NodeGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: Primary and core nodes
      VpcId: !Ref Network
      Tags: [{Key: for-use-with-amazon-emr-managed-policies, Value: "true"}]

  EndpointGroup:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: HTTPS from the nodes to EMR and KMS
      VpcId: !Ref Network
      SecurityGroupIngress: [{IpProtocol: tcp, FromPort: 443, ToPort: 443, CidrIp: !Ref NetworkCidr}]
      Tags: [{Key: for-use-with-amazon-emr-managed-policies, Value: "true"}]

  EmrEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub aws.api.${AWS::Region}.emr-service-cell01
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref Network
      SubnetIds: [!Ref Subnet]
      SecurityGroupIds: [!Ref EndpointGroup]
      Tags: [{Key: for-use-with-amazon-emr-managed-policies, Value: "true"}]

  KmsEndpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.kms
      VpcEndpointType: Interface
      PrivateDnsEnabled: true
      VpcId: !Ref Network
      SubnetIds: [!Ref Subnet]
      SecurityGroupIds: [!Ref EndpointGroup]

  # Nothing can be written to a bucket outside the stack, including the one in which AWS keeps logs for support.
  S3Endpoint:
    Type: AWS::EC2::VPCEndpoint
    Properties:
      ServiceName: !Sub com.amazonaws.${AWS::Region}.s3
      VpcEndpointType: Gateway
      VpcId: !Ref Network
      RouteTableIds: [!Ref Routes]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: OwnBuckets
            Effect: Allow
            Principal: "*"
            Action: s3:*
            Resource:
              - !GetAtt InputBucket.Arn
              - !Sub ${InputBucket.Arn}/*
              - !GetAtt WorkBucket.Arn
              - !Sub ${WorkBucket.Arn}/*
              - !GetAtt StagingBucket.Arn
              - !Sub ${StagingBucket.Arn}/*
              - !GetAtt LedgerBucket.Arn
              - !Sub ${LedgerBucket.Arn}/*
              - !GetAtt CodeBucket.Arn
              - !Sub ${CodeBucket.Arn}/*
              - !GetAtt LogBucket.Arn
              - !Sub ${LogBucket.Arn}/*
          - Sid: WhatEmrInstalls
            Effect: Allow
            Principal: "*"
            Action: s3:GetObject
            Resource:
              - !Sub arn:${AWS::Partition}:s3:::al2023-repos-${AWS::Region}-de612dc2/*
              - !Sub arn:${AWS::Partition}:s3:::repo.${AWS::Region}.emr.amazonaws.com/*
              - !Sub
                - arn:${AWS::Partition}:s3:::aws157-instance-${Data}-0-prod-${AWS::Region}/*
                - Data: !If [InSydney, data-bucket, data]
              - !Sub
                - arn:${AWS::Partition}:s3:::aws157-instance-${Data}-1-prod-${AWS::Region}/*
                - Data: !If [InSydney, data-bucket, data]

  # Shuffle and spill files hold confidential rows. EBS encryption, unlike LUKS, takes in the root volume.
  SecurityConfiguration:
    Type: AWS::EMR::SecurityConfiguration
    Properties:
      SecurityConfiguration:
        EncryptionConfiguration:
          EnableAtRestEncryption: true
          AtRestEncryptionConfiguration:
            S3EncryptionConfiguration: {EncryptionMode: SSE-KMS, AwsKmsKey: !GetAtt ClusterKey.Arn}
            LocalDiskEncryptionConfiguration:
              EncryptionKeyProviderType: AwsKms
              AwsKmsKey: !GetAtt ClusterKey.Arn
              EnableEbsEncryption: true
          EnableInTransitEncryption: true
          InTransitEncryptionConfiguration:
            TLSCertificateConfiguration:
              CertificateProviderType: PEM
              S3Object: !Sub s3://${CodeBucket}/secrets/certificates.zip
        InstanceMetadataServiceConfiguration:
          MinimumInstanceMetadataServiceVersion: 2
          HttpPutResponseHopLimit: 1

  # Roles that services assume.

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: ec2.amazonaws.com}, Action: "sts:AssumeRole"}]
      Policies:
        - PolicyName: run
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Sid: ListWholeBuckets # with a prefix condition, S3 would answer 403 and not 404 for a missing key
                Effect: Allow
                Action: s3:ListBucket
                Resource:
                  - !GetAtt InputBucket.Arn
                  - !GetAtt WorkBucket.Arn
                  - !GetAtt StagingBucket.Arn
                  - !GetAtt LedgerBucket.Arn
                  - !GetAtt CodeBucket.Arn
                  - !GetAtt LogBucket.Arn
              - Effect: Allow
                Action: s3:GetObject
                Resource: [!Sub "${InputBucket.Arn}/deliveries/*", !Sub "${CodeBucket.Arn}/*"]
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject, s3:AbortMultipartUpload]
                Resource: [!Sub "${WorkBucket.Arn}/work/*", !Sub "${StagingBucket.Arn}/releases/*"]
              - Effect: Allow
                Action: s3:GetBucketVersioning
                Resource: !GetAtt WorkBucket.Arn
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject]
                Resource: !Sub ${LedgerBucket.Arn}/ledger/*
              - Effect: Allow
                Action: [s3:PutObject, s3:AbortMultipartUpload]
                Resource: !Sub ${LogBucket.Arn}/clusters/*
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey]
                Resource: [!GetAtt ConfidentialKey.Arn, !GetAtt ReleaseKey.Arn]
                Condition: {StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}}
              - Effect: Allow
                Action: [kms:Decrypt, kms:DescribeKey, kms:Encrypt, kms:GenerateDataKey*]
                Resource: !GetAtt ClusterKey.Arn
              - Sid: WhatEmrInstalls # the endpoint's policy narrows this to the two buckets
                Effect: Allow
                Action: s3:GetObject
                Resource: !Sub arn:${AWS::Partition}:s3:::aws157-instance-data-*-prod-${AWS::Region}/*

  NodeProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref NodeRole]

  ServiceRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: elasticmapreduce.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      ManagedPolicyArns: [!Sub "arn:${AWS::Partition}:iam::aws:policy/service-role/AmazonEMRServicePolicy_v2"]
      Policies:
        - PolicyName: launch
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: iam:PassRole
                Resource: !GetAtt NodeRole.Arn
                Condition: {StringLike: {iam:PassedToService: ec2.amazonaws.com*}}
              - Effect: Allow
                Action: [kms:Decrypt, kms:DescribeKey, kms:Encrypt, kms:GenerateDataKey*, kms:ReEncrypt*]
                Resource: !GetAtt ClusterKey.Arn
              - Effect: Allow
                Action: [kms:CreateGrant, kms:ListGrants, kms:RevokeGrant]
                Resource: !GetAtt ClusterKey.Arn
                Condition: {Bool: {kms:GrantIsForAWSResource: "true"}}

  WorkflowRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: clusters
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [elasticmapreduce:RunJobFlow, elasticmapreduce:AddTags]
                Resource: "*"
                Condition: {StringEquals: {aws:RequestTag/das-stack: !Ref AWS::StackName}}
              - Effect: Allow
                Action:
                  - elasticmapreduce:AddJobFlowSteps
                  - elasticmapreduce:CancelSteps
                  - elasticmapreduce:DescribeCluster
                  - elasticmapreduce:DescribeStep
                  - elasticmapreduce:TerminateJobFlows
                Resource: !Sub arn:${AWS::Partition}:elasticmapreduce:${AWS::Region}:${AWS::AccountId}:cluster/*
                Condition: {StringEquals: {aws:ResourceTag/das-stack: !Ref AWS::StackName}}
              - Sid: FindAClusterThatDidNotStart
                Effect: Allow
                Action: elasticmapreduce:ListClusters
                Resource: "*"
                Condition: {StringEquals: {aws:RequestedRegion: !Ref AWS::Region}}
              - Effect: Allow
                Action: iam:PassRole
                Resource: [!GetAtt NodeRole.Arn, !GetAtt ServiceRole.Arn]
              - Effect: Allow
                Action: [iam:CreateServiceLinkedRole, iam:PutRolePolicy]
                Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/elasticmapreduce.amazonaws.com*/AWSServiceRoleForEMRCleanup*
                Condition: {StringLike: {iam:AWSServiceName: elasticmapreduce.amazonaws.com*}}
              - Sid: WaitForEmr
                Effect: Allow
                Action: [events:DescribeRule, events:PutRule, events:PutTargets]
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:rule/StepFunctionsGetEventForEMR*
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref Topic
              - Effect: Allow
                Action: [kms:Decrypt, kms:GenerateDataKey*]
                Resource: !GetAtt ReleaseKey.Arn

  SchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: scheduler.amazonaws.com}
            Action: sts:AssumeRole
            Condition: {StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}}
      Policies:
        - PolicyName: start
          PolicyDocument:
            Version: "2012-10-17"
            Statement: [{Effect: Allow, Action: "states:StartExecution", Resource: !Ref Workflow}]

  # Policies for people and for the producer's system. The stack attaches them to no one.

  ProducerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Deliver input, without being able to read it back
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [s3:PutObject, s3:AbortMultipartUpload]
            Resource: !Sub ${InputBucket.Arn}/deliveries/*
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey] # an upload in parts needs both
            Resource: !GetAtt ConfidentialKey.Arn
            Condition: {StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}}

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Start and watch runs, and read the releases and the ledger
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Ref AWS::StackId
          - Effect: Allow
            Action: [states:DescribeStateMachine, states:ListExecutions, states:StartExecution]
            Resource: !Ref Workflow
          - Effect: Allow
            Action: [states:DescribeExecution, states:GetExecutionHistory]
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Workflow.Name}:*
          - Effect: Allow
            Action: s3:ListBucket
            Resource: [!GetAtt StagingBucket.Arn, !GetAtt LedgerBucket.Arn]
          - Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${StagingBucket.Arn}/releases/*", !Sub "${LedgerBucket.Arn}/ledger/*"]
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !GetAtt ReleaseKey.Arn

  CustodianPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasCustodian
    Properties:
      Description: Read the logs and the diagnostics, but no run key
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: s3:ListBucket
            Resource: [!GetAtt WorkBucket.Arn, !GetAtt LogBucket.Arn]
          - Effect: Allow
            Action: s3:GetObject
            Resource: [!Sub "${WorkBucket.Arn}/work/*/diagnostics/*", !Sub "${LogBucket.Arn}/clusters/*"]
          - Effect: Allow
            Action: kms:Decrypt
            Resource: [!GetAtt ConfidentialKey.Arn, !GetAtt ClusterKey.Arn]
            Condition: {StringEquals: {kms:ViaService: !Sub "s3.${AWS::Region}.amazonaws.com"}}

  # The schedule and `submit` both start this workflow, so there is one cluster request.
  # Its input is {"schedule": NAME, "delivery": DATASET/NAME, or "null" for the newest}.

  Workflow:
    Type: AWS::StepFunctions::StateMachine
    Properties:
      RoleArn: !GetAtt WorkflowRole.Arn
      Definition:
        QueryLanguage: JSONata
        StartAt: ReadInput
        States:
          ReadInput:
            Type: Pass
            Assign:
              schedule: "{% $states.input.schedule %}"
              delivery: "{% $states.input.delivery %}"
              name: !Sub "{% '${AWS::StackName}-' & $states.context.Execution.Name %}" # of the cluster
              cluster: none
              failure: "{% '' %}"
            Next: CreateCluster

          CreateCluster: # never retried: RunJobFlow is not idempotent, so a retry could leave a second cluster
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::elasticmapreduce:createCluster.sync
            TimeoutSeconds: 3600
            Arguments:
              Name: "{% $name %}"
              ReleaseLabel: !Ref ReleaseLabel
              Applications: [{Name: Spark}]
              ServiceRole: !Ref ServiceRole
              JobFlowRole: !Ref NodeProfile
              SecurityConfiguration: !Ref SecurityConfiguration
              LogUri: !Sub s3://${LogBucket}/clusters/
              LogEncryptionKmsKeyId: !GetAtt ClusterKey.Arn
              MonitoringConfiguration:
                S3LoggingConfiguration:
                  LogTypeUploadPolicy:
                    system-logs: on-customer-s3only
                    application-logs: on-customer-s3only
                    persistent-ui-logs: disabled
              AutoTerminationPolicy: {IdleTimeout: 3600}
              EbsRootVolumeSize: 30
              Instances:
                KeepJobFlowAliveWhenNoSteps: true
                TerminationProtected: false
                Ec2SubnetId: !Ref Subnet
                EmrManagedMasterSecurityGroup: !Ref NodeGroup
                EmrManagedSlaveSecurityGroup: !Ref NodeGroup
                ServiceAccessSecurityGroup: !Ref EndpointGroup
                InstanceGroups:
                  - {InstanceRole: MASTER, Market: ON_DEMAND, InstanceType: !Ref PrimaryInstanceType, InstanceCount: 1}
                  - InstanceRole: CORE
                    Market: ON_DEMAND
                    InstanceType: !Ref CoreInstanceType
                    InstanceCount: !Sub "{% ${CoreNodes} %}" # a Ref would give a string
              BootstrapActions:
                - Name: Set a deadline
                  ScriptBootstrapAction:
                    Path: !Sub s3://${CodeBucket}/builds/${Build}/deadline.sh
                    Args: [!Ref MaxRunHours]
                - Name: Install das
                  ScriptBootstrapAction:
                    Path: !Sub s3://${CodeBucket}/builds/${Build}/install.sh
                    Args:
                      - !Sub s3://${CodeBucket}/builds/${Build}
                      - /opt/das
                      - !Ref AWS::Region
                      - !If [HasGurobi, !Sub "s3://${CodeBucket}/secrets/gurobi.lic", none]
              Tags:
                - {Key: for-use-with-amazon-emr-managed-policies, Value: "true"}
                - {Key: das-stack, Value: !Ref AWS::StackName}
            Assign: {cluster: "{% $states.result.ClusterId %}"}
            Catch:
              - ErrorEquals: [States.ALL]
                Assign: {failure: "{% 'The cluster ' & $name & ' did not start (' & $states.errorOutput.Error & '). ' %}"}
                Next: FindCluster
            Next: Run

          # A creation that fails or times out gives no id, yet its cluster may be running.
          FindCluster:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::aws-sdk:emr:listClusters
            Arguments: {CreatedAfter: "{% $states.context.Execution.StartTime %}"}
            Assign: {cluster: "{% $append($states.result.Clusters[Name = $name].Id, ['none'])[0] %}"}
            Retry: [{ErrorEquals: [States.ALL], IntervalSeconds: 15, MaxAttempts: 3}]
            Catch:
              - ErrorEquals: [States.ALL]
                Assign: {failure: "{% $failure & 'The cluster may still be running: terminate it. ' %}"}
                Next: NotifyFailure
            Next: WasCreated

          WasCreated:
            Type: Choice
            Choices: [{Condition: "{% $cluster = 'none' %}", Next: NotifyFailure}]
            Default: Terminate

          # Client mode, because in cluster mode YARN fails a driver that is slow to start Spark or never does,
          # as when das waits for a dead run's lock or has nothing to do. It also puts das's words in the step's log.
          Run:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::elasticmapreduce:addStep.sync
            TimeoutSeconds: !Sub "{% ${MaxRunHours} * 3600 %}"
            Arguments:
              ClusterId: "{% $cluster %}"
              Step:
                Name: das scheduled
                ActionOnFailure: CONTINUE
                HadoopJarStep:
                  Jar: command-runner.jar
                  Args:
                    - spark-submit
                    - --master=yarn
                    - --deploy-mode=client
                    - --conf=spark.pyspark.python=/opt/das/python
                    - --conf=spark.yarn.maxAppAttempts=1
                    - --conf=spark.speculation=false
                    - --conf=spark.eventLog.enabled=false
                    - --conf=spark.driver.memory=2g
                    - --conf=spark.executor.cores=4
                    - --conf=spark.executor.memory=1536m
                    - --conf=spark.executor.memoryOverhead=9g # the Python workers, which do the work, live here
                    - /opt/das/scheduled.py
                    - !Sub "{% 'schedule.path=s3://${CodeBucket}/schedules/' & $schedule & '.yaml' %}"
                    - "{% 'schedule.delivery=' & $delivery %}"
            Catch:
              - ErrorEquals: [States.ALL]
                # The error's name only: its cause can quote a log, and notices go by email.
                Assign: {failure: "{% 'The run failed (' & $states.errorOutput.Error & '). ' %}"}
                Next: AwaitLogs
            Next: Terminate

          AwaitLogs: # EMR copies logs to S3 every five minutes
            Type: Wait
            Seconds: 330
            Next: Terminate

          Terminate:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::elasticmapreduce:terminateCluster
            Arguments: {ClusterId: "{% $cluster %}"}
            Retry: [{ErrorEquals: [States.ALL], IntervalSeconds: 15, MaxAttempts: 5}]
            Catch:
              - ErrorEquals: [States.ALL]
                Assign: {failure: "{% $failure & 'The cluster may still be running: terminate it. ' %}"}
                Next: NotifyFailure
            Next: Outcome

          Outcome:
            Type: Choice
            Choices: [{Condition: "{% $failure = '' %}", Next: NotifySuccess}]
            Default: NotifyFailure

          NotifySuccess:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::sns:publish
            Arguments:
              TopicArn: !Ref Topic
              Subject: das succeeded
              Message: !Sub >-
                {% 'Whatever was due is in s3://${StagingBucket}/releases, and nothing has been made public. Execution: '
                & $states.context.Execution.Id %}
            Retry: [{ErrorEquals: [States.ALL], IntervalSeconds: 5}]
            End: true

          NotifyFailure:
            Type: Task
            Resource: !Sub arn:${AWS::Partition}:states:::sns:publish
            Arguments:
              TopicArn: !Ref Topic
              Subject: das failed
              Message: !Sub >-
                {% $failure & 'Finished work is kept. Cluster: ' & $cluster & '. Logs: s3://${LogBucket}/clusters/.
                Execution: ' & $states.context.Execution.Id %}
            Retry: [{ErrorEquals: [States.ALL], IntervalSeconds: 5}]
            Next: Failed

          Failed:
            Type: Fail
            Error: RunFailed
            Cause: "{% $failure & 'Cluster: ' & $cluster %}"

  ScheduleGroup:
    Type: AWS::Scheduler::ScheduleGroup

  Schedule:
    Type: AWS::Scheduler::Schedule
    Properties:
      GroupName: !Ref ScheduleGroup
      ScheduleExpression: !Ref ScheduleExpression
      State: !Ref ScheduleState
      FlexibleTimeWindow: {Mode: "OFF"}
      Target:
        Arn: !Ref Workflow
        RoleArn: !GetAtt SchedulerRole.Arn
        Input: '{"schedule": "default", "delivery": "null"}'
        RetryPolicy: {MaximumRetryAttempts: 3, MaximumEventAgeInSeconds: 3600}

  # Notices. The alarms cover the two endings that the workflow cannot report itself.

  Topic:
    Type: AWS::SNS::Topic
    Properties:
      KmsMasterKeyId: !GetAtt ReleaseKey.Arn

  Subscription:
    Type: AWS::SNS::Subscription
    Properties:
      TopicArn: !Ref Topic
      Protocol: email
      Endpoint: !Ref NotifyEmail

  StoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: An execution of das was stopped, which leaves its cluster running. Terminate the cluster.
      Namespace: AWS/States
      MetricName: ExecutionsAborted
      Dimensions: [{Name: StateMachineArn, Value: !Ref Workflow}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

  MissedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The schedule could not start the workflow of das. Submit a run on demand.
      Namespace: AWS/Scheduler
      MetricName: InvocationDroppedCount
      Dimensions: [{Name: ScheduleGroup, Value: !Ref ScheduleGroup}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref Topic]

Outputs:
  Inputs: {Value: !Sub "s3://${InputBucket}/deliveries"}
  Releases: {Value: !Sub "s3://${StagingBucket}/releases"}
  Work: {Value: !Sub "s3://${WorkBucket}/work"}
  Ledger: {Value: !Sub "s3://${LedgerBucket}/ledger"}
  Code: {Value: !Sub "s3://${CodeBucket}"}
  Logs: {Value: !Sub "s3://${LogBucket}/clusters"}
  Workflow: {Value: !Ref Workflow}
  NodeNames:
    Description: The common name for the nodes' certificate.
    Value: !If [InVirginia, "*.ec2.internal", !Sub "*.${AWS::Region}.compute.internal"]
  Routes:
    Description: Where to add a route to a Gurobi licence server.
    Value: !Ref Routes
  ProducerPolicy: {Value: !Ref ProducerPolicy}
  OperatorPolicy: {Value: !Ref OperatorPolicy}
  CustodianPolicy: {Condition: HasCustodian, Value: !Ref CustodianPolicy}
