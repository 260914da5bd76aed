package mqtt

import (
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/eclipse/paho.mqtt.golang/packets"
)

const (
	// maxFilters is in one SUBSCRIBE; the broker limits how many a connection holds.
	maxFilters = 256
	// A SUBACK grants QoS 0, or refuses.
	granted, denied = 0x00, 0x80
)

// session joins one device to its NATS connection.
type session struct {
	options  *Options
	device   *device
	upstream *upstream
	user     string
	// unreleased holds the ids of QoS 2 messages that were passed on, so that a repeat is not.
	unreleased map[uint16]bool
}

// run returns when either side ends, and closes the NATS connection.
func (s *session) run() error {
	connect, err := s.device.readConnect(s.options.HandshakeTimeout)
	if err != nil {
		return err
	}
	s.user, s.unreleased = connect.Username, map[uint16]bool{}
	conn, err := s.options.Dial()
	if err != nil {
		return s.device.refuse(packets.ErrRefusedServerUnavailable, err)
	}
	s.upstream = newUpstream(conn)

	answered, received := make(chan struct{}), make(chan error)
	go func() {
		err := s.upstream.receive(s.deliver)
		conn.Close()
		<-answered // a refused device is told so first
		s.device.socket.Close()
		received <- err
	}()
	if err = s.upstream.logIn(connect.Username, string(connect.Password), s.device.socket.RemoteAddr()); err != nil {
		err = s.device.refuse(packets.ErrRefusedNotAuthorised, err)
	} else {
		err = s.answer(&packets.ConnackPacket{FixedHeader: header(packets.Connack)})
	}
	close(answered)
	var beating sync.WaitGroup
	ended := make(chan struct{})
	defer beating.Wait()
	defer close(ended)
	beating.Go(func() { s.heartbeat(ended) })
	for err == nil {
		err = s.next()
	}
	conn.Close()
	s.device.socket.Close()
	if receiveErr := <-received; isHangUp(err) {
		return receiveErr
	}
	return err
}

// heartbeat shows the server that the session lives, until it has ended.
func (s *session) heartbeat(ended <-chan struct{}) {
	for beats := time.Tick(s.options.Heartbeat); ; {
		select {
		case <-ended:
			return
		case <-beats:
			_ = s.upstream.keepAlive() // a closed connection ends the session
		}
	}
}

// next acts on one packet from the device.
func (s *session) next() error {
	const topicAndID = 2 + maxTopic + 2
	packet, err := s.device.read(s.options.MaxPayload + topicAndID)
	if err != nil {
		return err
	}
	switch p := packet.(type) {
	case *packets.PublishPacket:
		return s.publish(p)
	case *packets.PubrelPacket:
		delete(s.unreleased, p.MessageID)
		return s.answer(&packets.PubcompPacket{FixedHeader: header(packets.Pubcomp), MessageID: p.MessageID})
	case *packets.SubscribePacket:
		return s.subscribe(p)
	case *packets.UnsubscribePacket:
		return s.unsubscribe(p)
	case *packets.PingreqPacket:
		return s.answer(&packets.PingrespPacket{FixedHeader: header(packets.Pingresp)})
	case *packets.DisconnectPacket:
		return io.EOF
	}
	return fmt.Errorf("it sent a %T out of turn", packet)
}

// publish acknowledges a message once the broker has dealt with it. MQTT 3 has no way to refuse one.
func (s *session) publish(p *packets.PublishPacket) error {
	switch subject, ok := subjectOf(p.TopicName, false); {
	case p.Qos > 2:
		return errors.New("it sent a message with QoS 3")
	case !ok:
		s.warn("published on %.80q, which is dropped: %s", p.TopicName, topicRule)
	case p.Qos < 2 || !s.unreleased[p.MessageID]:
		if err := s.upstream.publish(subject, p.Payload); err != nil {
			return err
		}
	}
	if p.Qos == 0 {
		return nil
	}
	if err := s.upstream.awaitProcessed(); err != nil {
		return err
	}
	if p.Qos == 1 {
		return s.answer(&packets.PubackPacket{FixedHeader: header(packets.Puback), MessageID: p.MessageID})
	}
	s.unreleased[p.MessageID] = true
	return s.answer(&packets.PubrecPacket{FixedHeader: header(packets.Pubrec), MessageID: p.MessageID})
}

func (s *session) subscribe(p *packets.SubscribePacket) error {
	if len(p.Topics) > maxFilters {
		return fmt.Errorf("it subscribed to %d topics at once, and the limit is %d", len(p.Topics), maxFilters)
	}
	// An earlier message that was refused must not be taken for a refused subscription.
	if _, err := s.upstream.confirm(); err != nil {
		return err
	}
	ack := &packets.SubackPacket{FixedHeader: header(packets.Suback), MessageID: p.MessageID}
	for _, filter := range p.Topics {
		code, err := s.addFilter(filter)
		if err != nil {
			return err
		}
		ack.ReturnCodes = append(ack.ReturnCodes, code)
	}
	return s.answer(ack)
}

func (s *session) addFilter(filter string) (code byte, err error) {
	subscriptions := subscriptionsOf(filter)
	if len(subscriptions) == 0 {
		s.warn("subscribed to %.80q, which is refused: %s", filter, topicRule)
		return denied, nil
	}
	for _, sub := range subscriptions {
		if err := s.upstream.subscribe(sub); err != nil {
			return denied, err
		}
	}
	if ok, err := s.upstream.confirm(); ok || err != nil {
		return granted, err
	}
	return denied, s.removeFilter(filter) // one of two may have been allowed
}

func (s *session) unsubscribe(p *packets.UnsubscribePacket) error {
	for _, filter := range p.Topics {
		if err := s.removeFilter(filter); err != nil {
			return err
		}
	}
	if _, err := s.upstream.confirm(); err != nil {
		return err
	}
	return s.answer(&packets.UnsubackPacket{FixedHeader: header(packets.Unsuback), MessageID: p.MessageID})
}

func (s *session) removeFilter(filter string) error {
	for _, sub := range subscriptionsOf(filter) {
		if err := s.upstream.unsubscribe(sub); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) answer(packet packets.ControlPacket) error { return s.device.write(packet, 0) }

func (s *session) deliver(subject string, payload []byte) error {
	return s.device.write(&packets.PublishPacket{FixedHeader: header(packets.Publish), TopicName: topicOf(subject), Payload: payload}, len(payload))
}

func (s *session) warn(format string, args ...any) {
	s.options.Log.Warn(fmt.Sprintf("MQTT client %.64q at %s: %.300s", s.user, s.device.socket.RemoteAddr(), fmt.Sprintf(format, args...)))
}
